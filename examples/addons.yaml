# This cluster has EBS volumes, `kubectl top`, Pod Identity and the AWS Load Balancer Controller.
# It passes every compliance pack. Replace the role and the address range with your own.
#   cdk deploy --all -c settings=examples/addons.yaml
name: apps
etcd: {enabled: false}
contiv: {enabled: false}

compliance:
  packs: [nist-800-53-r5, hipaa, pci-dss]

eks:
  private_cidrs: [10.100.0.0/16]
  admin_role_arns: [arn:aws:iam::111122223333:role/PlatformAdmin]

  addons:
    aws-ebs-csi-driver: {}
    metrics-server: {}
    eks-pod-identity-agent: {}

  charts:
    aws-load-balancer-controller:
      repository: https://aws.github.io/eks-charts
      version: 3.5.0
      values:
        clusterName: ${platform.cluster_name}
        # The controller cannot look up its region and VPC, because pods cannot reach the instance metadata service.
        region: ${platform.region}
        vpcId: ${platform.vpc_id}
        serviceAccount:
          name: aws-load-balancer-controller
          annotations:
            eks.amazonaws.com/role-arn: ${platform.role_arn}
        defaultTargetType: ip # IP targets work for pods on Fargate too.
        # The Service webhook is off, because it would refuse every new Service while the controller has no pods.
        # A Service must therefore ask for a load balancer with `loadBalancerClass: service.k8s.aws/nlb`.
        enableServiceMutatorWebhook: false
        # Without keepTLSSecret, each upgrade gives the webhooks a new certificate that the running pods lack.
        keepTLSSecret: true
        # The role below has no rights for Shield or WAF Classic. To use either, turn it on and add its actions.
        enableShield: false
        enableWaf: false
        resources:
          requests: {cpu: 100m, memory: 128Mi}
      role:
        service_account: aws-load-balancer-controller
        statements:
          - reason: It reads the network, load balancers and certificates, whose ids are not known in advance.
            resources: ["*"]
            actions:
              - acm:DescribeCertificate
              - acm:ListCertificates
              - cognito-idp:DescribeUserPoolClient
              - ec2:DescribeAccountAttributes
              - ec2:DescribeAddresses
              - ec2:DescribeAvailabilityZones
              - ec2:DescribeCoipPools
              - ec2:DescribeInstances
              - ec2:DescribeInternetGateways
              - ec2:DescribeIpamPools
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeRouteTables
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSubnets
              - ec2:DescribeTags
              - ec2:DescribeVpcPeeringConnections
              - ec2:DescribeVpcs
              - ec2:GetCoipPoolUsage
              - ec2:GetSecurityGroupsForVpc
              - elasticloadbalancing:Describe*
              - iam:GetServerCertificate
              - iam:ListServerCertificates
          - reason: It may create only the service-linked role of Elastic Load Balancing.
            resources: ["*"]
            actions: [iam:CreateServiceLinkedRole]
            conditions:
              StringEquals: {iam:AWSServiceName: elasticloadbalancing.amazonaws.com}

          - reason: EC2 chooses a security group's id.
            actions: [ec2:CreateSecurityGroup]
            resources:
              - arn:${platform.partition}:ec2:${platform.region}:${platform.account}:vpc/${platform.vpc_id}
              - &groups arn:${platform.partition}:ec2:${platform.region}:${platform.account}:security-group/*
          - reason: It tags a security group as it creates it.
            actions: [ec2:CreateTags]
            resources: [*groups]
            conditions:
              StringEquals: {ec2:CreateAction: CreateSecurityGroup}
          - reason: It opens the security groups of any pod or node to a load balancer.
            actions: [ec2:AuthorizeSecurityGroupIngress, ec2:RevokeSecurityGroupIngress]
            resources: ["*"]

          - reason: What it creates must be tagged with this cluster's name.
            actions: [elasticloadbalancing:CreateLoadBalancer, elasticloadbalancing:CreateTargetGroup]
            resources: ["*"]
            conditions:
              StringEquals:
                aws:RequestTag/elbv2.k8s.aws/cluster: ${platform.cluster_name}
          - reason: It tags a load balancer or target group as it creates it.
            actions: [elasticloadbalancing:AddTags]
            resources: ["*"]
            conditions:
              StringEquals:
                elasticloadbalancing:CreateAction: [CreateLoadBalancer, CreateTargetGroup]
          - reason: It changes and deletes those that are tagged with this cluster's name.
            resources: ["*"]
            conditions:
              StringEquals:
                aws:ResourceTag/elbv2.k8s.aws/cluster: ${platform.cluster_name}
            actions:
              - ec2:CreateTags
              - ec2:DeleteSecurityGroup
              - ec2:DeleteTags
              - elasticloadbalancing:AddTags
              - elasticloadbalancing:DeleteLoadBalancer
              - elasticloadbalancing:DeleteTargetGroup
              - elasticloadbalancing:ModifyCapacityReservation
              - elasticloadbalancing:ModifyIpPools
              - elasticloadbalancing:ModifyListenerAttributes
              - elasticloadbalancing:ModifyLoadBalancerAttributes
              - elasticloadbalancing:ModifyTargetGroup
              - elasticloadbalancing:ModifyTargetGroupAttributes
              - elasticloadbalancing:RemoveTags
              - elasticloadbalancing:SetIpAddressType
              - elasticloadbalancing:SetSecurityGroups
              - elasticloadbalancing:SetSubnets
          - reason: AWS chooses the ids of listeners and rules.
            actions: [elasticloadbalancing:AddTags, elasticloadbalancing:RemoveTags]
            resources:
              - arn:${platform.partition}:elasticloadbalancing:${platform.region}:${platform.account}:listener*
          - reason: >-
              The controller's published policy allows listeners, rules, targets and web ACLs on any load
              balancer, as an Ingress or a TargetGroupBinding may name what the controller did not create.
            resources: ["*"]
            actions:
              - elasticloadbalancing:AddListenerCertificates
              - elasticloadbalancing:CreateListener
              - elasticloadbalancing:CreateRule
              - elasticloadbalancing:DeleteListener
              - elasticloadbalancing:DeleteRule
              - elasticloadbalancing:DeregisterTargets
              - elasticloadbalancing:ModifyListener
              - elasticloadbalancing:ModifyRule
              - elasticloadbalancing:RegisterTargets
              - elasticloadbalancing:RemoveListenerCertificates
              - elasticloadbalancing:SetRulePriorities
              - elasticloadbalancing:SetWebAcl
              - wafv2:AssociateWebACL
              - wafv2:DisassociateWebACL
              - wafv2:GetWebACL
              - wafv2:GetWebACLForResource
